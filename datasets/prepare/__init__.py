"""From a publisher's files to the store: `dabench data prepare`."""
