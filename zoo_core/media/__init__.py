"""Pictures, video and files. This package knows no model."""
