"""The hold-out bound, and the theorems that need no held-out rows."""
