//! Looking back at tags and revisions, and letting objects go.

mod disown;
mod revisions;
mod tags;
