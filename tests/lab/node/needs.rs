//! The ConfigMaps and Secrets that a pod mounts, and those that its containers take variables from.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Api, Retry, get, items, text};

pub type Variables = BTreeMap<String, String>;

/// What was needed, or the kubelet's words for what is missing.
pub type Found<T> = Result<T, String>;

pub struct Needs<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
}

impl Needs<'_> {
    pub fn mount(&self, pod: &Value) -> Result<Found<()>, Retry> {
        for volume in items(&pod["spec"]["volumes"]) {
            for source in [volume].into_iter().chain(items(&volume["projected"]["sources"])) {
                for (kind, reference) in [("configmap", &source["configMap"]), ("secret", &source["secret"])] {
                    // Every pod mounts this. Racing its publisher in a new namespace would post warnings at random.
                    if reference["name"] == "kube-root-ca.crt" {
                        continue;
                    }
                    if let Err(why) = self.read(kind, reference)? {
                        return Ok(Err(format!("MountVolume.SetUp failed for volume {} : {why}", volume["name"])));
                    }
                }
            }
        }
        Ok(Ok(()))
    }

    pub fn variables(&self, container: &Value) -> Result<Found<Variables>, Retry> {
        let mut variables = Variables::new();
        for source in items(&container["envFrom"]) {
            for (kind, reference) in [("configmap", &source["configMapRef"]), ("secret", &source["secretRef"])] {
                let prefixed = |(key, value)| (format!("{}{key}", text(&source["prefix"])), value);
                match self.read(kind, reference)? {
                    Ok(values) => variables.extend(values.into_iter().map(prefixed)),
                    Err(why) => return Ok(Err(why)),
                }
            }
        }
        for variable in items(&container["env"]) {
            let expand = |value: String, (name, it): (_, &String)| value.replace(&format!("$({name})"), it);
            let mut value = variables.iter().fold(text(&variable["value"]).to_owned(), expand);
            for (kind, field) in [("configmap", "configMapKeyRef"), ("secret", "secretKeyRef")] {
                match self.read(kind, &variable["valueFrom"][field])? {
                    Ok(mut values) => {
                        value = values.remove(text(&variable["valueFrom"][field]["key"])).unwrap_or(value)
                    }
                    Err(why) => return Ok(Err(why)),
                }
            }
            variables.insert(text(&variable["name"]).to_owned(), value);
        }
        Ok(Ok(variables))
    }

    /// The values of the object that `reference` names, if it has every key that the reference asks for.
    fn read(&self, kind: &str, reference: &Value) -> Result<Found<Variables>, Retry> {
        let Some(name) = reference["name"].as_str().or(reference["secretName"].as_str()) else {
            return Ok(Ok(Variables::new()));
        };
        let object = get(self.api, &format!("/api/v1/namespaces/{}/{kind}s/{name}", self.namespace))?;
        let decode = |value: &Value| match kind {
            "secret" => String::from_utf8_lossy(&BASE64_STANDARD.decode(text(value)).unwrap_or_default()).into_owned(),
            _ => text(value).to_owned(),
        };
        let entries = ["data", "binaryData"].into_iter().filter_map(|field| object[field].as_object()).flatten();
        let values: Variables = entries.map(|(key, value)| (key.clone(), decode(value))).collect();
        let mut keys = items(&reference["items"]).iter().chain([reference]).filter_map(|it| it["key"].as_str());
        Ok(match keys.find(|key| !values.contains_key(*key)) {
            _ if reference["optional"] == true => Ok(values),
            _ if object.is_null() => Err(format!("{kind} {name:?} not found")),
            Some(key) => Err(format!("couldn't find key {key} in {} {}/{name}", text(&object["kind"]), self.namespace)),
            None => Ok(values),
        })
    }
}
