//! DNS providers, and the planner that decides ownership and changes.
