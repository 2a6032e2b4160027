"""The compiled tree: C++ headers and their Cython binding."""
