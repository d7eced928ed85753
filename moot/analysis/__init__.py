"""What can be known of a crew before it runs."""
