"""NETCONF sessions, and the dialects that devices speak."""
