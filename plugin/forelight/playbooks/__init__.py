"""What each alarm leads to, and the guards that may stop it."""
