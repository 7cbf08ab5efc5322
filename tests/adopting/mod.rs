//! Taking objects over from Helm, kubectl and other tools.
