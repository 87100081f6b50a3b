//! Components, their versions and constraints, and the plan that covers them.
