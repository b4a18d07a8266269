"""MATLAB's ``.fis`` files."""
