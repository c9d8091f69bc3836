"""From the core's LLVM text to machine code, and the disk cache of that."""
