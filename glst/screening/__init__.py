"""Find the faulty values of real records, so that they become gaps and are listed."""
