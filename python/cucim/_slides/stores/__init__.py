"""Where bytes come from: files, URLs and file objects."""
