"""Internal: everything on the trader's side, shared by the envs and the service."""
