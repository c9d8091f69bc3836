"""Operations on whole arrays. Each is a Python function on traced arrays, which runs once for each
signature; the native `ArrayFunction` around it finds that trace again and launches its kernels.
"""
