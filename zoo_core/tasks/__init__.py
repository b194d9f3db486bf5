"""What differs between kinds of job: data, augmentation, metrics and results."""
