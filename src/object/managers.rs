//! What the name of a field manager says about who has written.

use serde_json::Value;

use super::text;

/// Whether this field manager is `deploy`, or kubecfg, which keeps the same records.
pub fn is_ours(name: &str) -> bool {
    matches!(name, "deploy" | "kubecfg")
}

/// Whether an entry of `managedFields` is that of a program with which people edit objects. Controllers have any name,
/// so only these can be listed. `Mozilla` is a console in a browser, and `node-fetch` is Lens.
pub fn is_by_hand(entry: &Value) -> bool {
    let is_editor = match text(&entry["manager"]) {
        "kubectl-create" | "kubectl-run" | "kubectl-expose" | "kubectl-autoscale" => false,
        "Mozilla" | "node-fetch" | "dashboard" | "headlamp" | "k9s" | "curl" => true,
        name => name.starts_with("kubectl"),
    };
    is_editor && entry["subresource"].is_null()
}
