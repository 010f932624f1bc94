"""From the store to augmented batches on the device."""
