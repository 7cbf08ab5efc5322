//! The `Ready` column that `kubectl get` prints for a custom kind. It shows that an operator reports on readiness.

use serde_json::Value;

use super::{Health, Property};
use crate::object::{Object, entries, items, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadyColumn {
    /// Empty if it is not known.
    path: String,
    /// A count, which operators leave out while it is 0.
    is_count: bool,
}

impl ReadyColumn {
    pub fn of_crd(crd: &Object, api_version: &str) -> Option<Self> {
        let mut versions = items(&crd["spec"]["versions"]).iter();
        let version = versions.find(|it| api_version.rsplit('/').next() == it["name"].as_str())?;
        Self::among(&version["additionalPrinterColumns"])
    }

    /// From a CRD's printer columns, or from a Table's column definitions, which have no paths.
    pub fn among(columns: &Value) -> Option<Self> {
        let column = items(columns).iter().find(|it| text(&it["name"]).eq_ignore_ascii_case("Ready"))?;
        let (path, is_count) = (text(&column["jsonPath"]), matches!(text(&column["type"]), "integer" | "number"));
        (path.is_empty() || path.starts_with(".status")).then(|| Self { path: path.to_owned(), is_count })
    }

    pub(super) fn judge(&self, object: &Object) -> Health {
        let pair = format!("{}=", self.path);
        let shown = Property::parse(&pair).filter(|_| !self.is_count).map(|property| property.value_in(object));
        let spell =
            |cell: &Value| if cell.is_string() || cell.is_null() { text(cell).to_owned() } else { cell.to_string() };
        let shown = shown.map(spell);
        match shown.as_deref() {
            _ if entries(&object["status"]).next().is_none() => Health::pending("its status is not reported yet"),
            Some("") => Health::pending("Ready is not reported yet"),
            Some(cell) if ["false", "unknown"].iter().any(|it| cell.eq_ignore_ascii_case(it)) => {
                Health::Pending(format!("Ready is {cell}"))
            }
            _ => Health::Ready,
        }
    }
}
