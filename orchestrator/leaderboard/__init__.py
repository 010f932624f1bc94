"""From stored results to tables. Nothing here trains, or needs torch."""
