"""What dabench stores, in a folder or at an s3:// URI."""
