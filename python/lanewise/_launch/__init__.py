"""What a user calls: kernels, fused functions and graphs."""
