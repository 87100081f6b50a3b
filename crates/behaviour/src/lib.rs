//! Protocol state machines, and the scenarios that they give.
