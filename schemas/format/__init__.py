"""The stored formats. A change here must keep the folders in tests/stored opening."""
