//! Which objects are data: deleting one destroys something that no input can make again.

use super::{Object, items, marks, text};

/// The kinds that store data, by a part of their group's name. An empty part stands for any group.
const KINDS: &[(&str, &[&str])] = &[
    // Snapshots and disks.
    ("", &["VolumeSnapshot", "VolumeSnapshotContent", "VolumeGroupSnapshot", "VolumeGroupSnapshotContent"]),
    ("", &["Snapshot", "EBSSnapshot", "DBSnapshot", "DBClusterSnapshot", "ClusterSnapshot", "ComputeSnapshot"]),
    ("", &["Disk", "RegionDisk", "ManagedDisk", "ComputeDisk", "EBSVolume", "Volume", "DataVolume", "FileSystem"]),
    ("", &["FilestoreInstance", "VirtualMachineSnapshot"]),
    ("filestore.", &["Instance"]),
    ("longhorn.io", &["Backup", "BackupVolume"]),
    ("ceph.rook.io", &["CephCluster", "CephBlockPool", "CephFilesystem", "CephObjectStore"]),
    // Buckets and registries.
    ("", &["Bucket", "S3Bucket", "StorageBucket", "BucketClaim", "ObjectBucket", "ObjectBucketClaim"]),
    ("", &["StorageAccount", "StorageAccountsBlobServicesContainer", "StorageAccountsFileServicesShare"]),
    ("", &["ArtifactRegistryRepository"]),
    ("storage.azure.", &["Account", "Container", "Share"]),
    ("ecr.", &["Repository"]),
    ("min.io", &["Tenant"]),
    // Databases.
    ("", &["Database", "DatabaseInstance", "DBInstance", "DBCluster", "RDSInstance", "CloudSQLInstance"]),
    ("", &["SQLInstance", "SQLDatabase", "SqlDatabase", "FlexibleServer", "FlexibleServersDatabase"]),
    ("", &["FlexibleServerDatabase", "DatabaseAccount", "MSSQLServer", "MSSQLDatabase", "ServersDatabase"]),
    ("", &["SpannerInstance", "SpannerDatabase", "BigtableInstance", "BigtableTable", "AlloyDBCluster"]),
    ("", &["BigQueryDataset", "BigQueryTable", "FirestoreDatabase", "AtlasDeployment"]),
    ("", &["PostgresCluster", "Postgres", "PostgreSQL", "postgresql", "SGCluster", "PerconaPGCluster"]),
    ("", &["MySQL", "MariaDB", "InnoDBCluster", "PerconaXtraDBCluster", "PerconaServerMySQL", "VitessCluster"]),
    ("", &["MongoDB", "MongoDBCommunity", "PerconaServerMongoDB", "CouchbaseCluster", "CouchbaseBucket"]),
    ("", &["CassandraDatacenter", "K8ssandraCluster", "ScyllaCluster", "CrdbCluster", "TidbCluster", "EtcdCluster"]),
    ("", &["Elasticsearch", "OpenSearchCluster", "ClickHouseInstallation"]),
    ("", &["RedisEnterpriseCluster", "RedisEnterpriseDatabase"]),
    ("cnpg.io", &["Cluster"]),
    ("kubeblocks.io", &["Cluster"]),
    ("rds.", &["Cluster", "Instance"]),
    ("docdb.", &["Cluster"]),
    ("redshift.", &["Cluster"]),
    ("alloydb.", &["Cluster"]),
    ("spanner.", &["Instance"]),
    ("bigtable.", &["Instance", "Table"]),
    ("bigquery.", &["Dataset", "Table"]),
    ("dynamodb.", &["Table"]),
    ("opensearch", &["Domain"]),
    ("sql.azure.com", &["Server"]),
    // Topics, streams and queues.
    ("", &["Kafka", "KafkaCluster", "KafkaNodePool", "KafkaTopic", "Topic", "PubSubTopic", "PulsarTopic"]),
    ("", &["Redpanda", "RabbitmqCluster"]),
    ("kafka.", &["Cluster"]),
    ("kinesis.", &["Stream"]),
    ("sqs.", &["Queue"]),
    ("rabbitmq.com", &["Queue", "SuperStream", "Vhost"]),
    ("jetstream.nats.io", &["Stream", "KeyValue", "ObjectStore"]),
];

/// The kinds that have one of those names, and only point at data.
const POINTERS: [(&str, &str); 2] = [("source.toolkit.fluxcd.io", "Bucket"), ("appstudio.redhat.com", "Snapshot")];

/// The settings by which an operator leaves what a resource stands for when the resource is deleted.
const RETAINING: [(&str, &[&str]); 9] = [
    ("/spec/deletionPolicy", &["retain", "orphan"]),
    ("/spec/databaseReclaimPolicy", &["retain"]),
    ("/spec/cleanupPolicy", &["skip"]),
    ("/spec/volumeClaimDeletePolicy", &["deleteOnScaledownOnly"]),
    ("/metadata/annotations/services.k8s.aws~1deletion-policy", &["retain"]),
    ("/metadata/annotations/cnrm.cloud.google.com~1deletion-policy", &["abandon"]),
    ("/metadata/annotations/serviceoperator.azure.com~1reconcile-policy", &["detach-on-delete", "skip"]),
    ("/metadata/annotations/mongodb.com~1atlas-resource-policy", &["keep"]),
    ("/metadata/annotations/strimzi.io~1managed", &["false"]),
];

/// Whether objects of this kind can be data without saying so. Their metadata does not tell, so they are read whole.
pub fn is_data_kind(group: &str, kind: &str) -> bool {
    if super::kinds::is_built_in(group) {
        return group.is_empty() && matches!(kind, "PersistentVolumeClaim" | "PersistentVolume");
    }
    KINDS.iter().any(|(part, kinds)| kinds.contains(&kind) && group.contains(part))
        && !POINTERS.contains(&(group, kind))
}

/// What the object's annotation says. Any value but `false` counts as yes, since a missed mark can lose data.
pub fn declared(object: &Object) -> Option<bool> {
    object.annotation(marks::DATA).map(|_| !marks::has(object, marks::DATA, "false"))
}

pub fn is_data(object: &Object) -> bool {
    declared(object).unwrap_or_else(|| match (object.group(), object.kind()) {
        ("", "PersistentVolumeClaim") => {
            object["status"]["phase"] == "Bound" || !text(&object["spec"]["volumeName"]).is_empty()
        }
        ("", "PersistentVolume") => deletes_storage(object),
        (group, kind) => is_data_kind(group, kind) && !retains(object),
    })
}

/// Whether a PersistentVolume is deleted, with its storage, once its claim has gone.
pub fn deletes_storage(volume: &Object) -> bool {
    volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
}

fn retains(resource: &Object) -> bool {
    let has = |(pointer, values): &(&str, &[&str])| {
        resource.pointer(pointer).is_some_and(|found| values.iter().any(|it| it.eq_ignore_ascii_case(text(found))))
    };
    // Crossplane lists what it may do, and once that list is not its default, it overrules `deletionPolicy`.
    match resource["spec"].get("managementPolicies").map(items) {
        Some(allowed) if allowed.iter().all(|it| it != "*") => allowed.iter().all(|it| it != "Delete"),
        _ => RETAINING.iter().any(has),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn data_is_told_by_its_kind_its_policy_and_its_annotation() {
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        let (plain, spec) = (json!({}), |spec: Value| json!({"spec": spec}));
        let orphan = |allowed: Value| spec(json!({"deletionPolicy": "Orphan", "managementPolicies": allowed}));
        for (group, kind, body, expected) in [
            ("", "PersistentVolumeClaim", plain.clone(), false),
            ("", "PersistentVolumeClaim", spec(json!({"volumeName": "a"})), true),
            ("", "PersistentVolume", spec(json!({"persistentVolumeReclaimPolicy": "Delete"})), true),
            ("", "PersistentVolume", spec(json!({"persistentVolumeReclaimPolicy": "Retain"})), false),
            ("", "Secret", plain.clone(), false),
            ("", "Secret", annotated(marks::DATA, "true"), true),
            ("", "Secret", annotated(marks::DATA, "yes"), true),
            ("snapshot.storage.k8s.io", "VolumeSnapshot", plain.clone(), true),
            ("snapshot.storage.k8s.io", "VolumeSnapshot", annotated(marks::DATA, " False"), false),
            ("snapshot.storage.k8s.io", "VolumeSnapshotClass", plain.clone(), false),
            ("snapshot.storage.k8s.io", "VolumeSnapshotContent", spec(json!({"deletionPolicy": "Retain"})), false),
            ("kafka.strimzi.io", "KafkaTopic", plain.clone(), true),
            ("kafka.strimzi.io", "KafkaTopic", annotated("strimzi.io/managed", "false"), false),
            ("kafka.strimzi.io", "KafkaUser", plain.clone(), false),
            ("postgresql.cnpg.io", "Cluster", plain.clone(), true),
            ("eks.aws.upbound.io", "Cluster", plain.clone(), false),
            ("rds.aws.upbound.io", "Instance", plain.clone(), true),
            ("s3.aws.upbound.io", "Bucket", spec(json!({"deletionPolicy": "Delete"})), true),
            ("s3.aws.upbound.io", "Bucket", orphan(json!(["*"])), false),
            ("s3.aws.upbound.io", "Bucket", orphan(json!(["Observe", "Delete"])), true),
            ("s3.aws.m.upbound.io", "Bucket", spec(json!({"managementPolicies": ["Observe"]})), false),
            ("s3.aws.upbound.io", "BucketPolicy", plain.clone(), false),
            ("s3.services.k8s.aws", "Bucket", annotated("services.k8s.aws/deletion-policy", "retain"), false),
            ("storage.cnrm.cloud.google.com", "StorageBucket", plain.clone(), true),
            ("iam.cnrm.cloud.google.com", "IAMPolicyMember", plain.clone(), false),
            ("compute.cnrm.cloud.google.com", "ComputeFirewall", plain.clone(), false),
            ("source.toolkit.fluxcd.io", "Bucket", plain.clone(), false),
        ] {
            let mut object = Object(body);
            object.set(&["apiVersion"], format!("{group}/v1").trim_start_matches('/'));
            object.set(&["kind"], kind);
            assert_eq!(is_data(&object), expected, "{object:?}");
        }
    }
}
