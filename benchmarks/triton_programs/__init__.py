"""Programs that `import triton`. Whoever imports them first chooses which Triton that is."""
