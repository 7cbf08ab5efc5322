# One realistic object of each common built-in kind, spelled as charts and people spell them.
# The test replaces SITE with a name of its own.
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, creationTimestamp: null}
automountServiceAccountToken: false
imagePullSecrets: [{name: pull}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  labels:
  annotations: {}
data:
  empty: ""
  app.conf: |
    listen 8080;
binaryData: {icon: AAEC}
---
apiVersion: v1
kind: Secret
metadata: {name: app}
type: Opaque
data:
  empty: ""
  wrapped: |
    bG9uZyBlbm91Z2ggdG8g
    YmUgd3JhcHBlZA==
stringData: {password: correct horse}
---
apiVersion: v1
kind: Secret
metadata: {name: pull}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  type: NodePort
  clusterIP: ""
  publishNotReadyAddresses: false
  selector: {app: app}
  ports:
  - {name: http, port: 80, targetPort: http}
  - {name: dns, port: 53, protocol: UDP, nodePort: 0}
---
apiVersion: v1
kind: Service
metadata: {name: balancer}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: app}, ports: [{port: 443}]}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.test}
---
apiVersion: v1
kind: Endpoints
metadata: {name: outside}
subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 5432}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: outside-1, labels: {kubernetes.io/service-name: outside}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]
ports: [{port: 5432}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: app}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1024Mi}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: SITE}
spec:
  capacity: {storage: 0.5Ti}
  accessModes: [ReadWriteMany]
  hostPath: {path: /srv/data}
---
apiVersion: v1
kind: LimitRange
metadata: {name: app}
spec:
  limits: [{type: PersistentVolumeClaim, max: {storage: 2048Gi}}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: app}
spec:
  hard: {count/controllerrevisions.apps: 1000}
---
apiVersion: v1
kind: Pod
metadata: {name: debug}
spec:
  serviceAccountName: app
  tolerations: [{key: dedicated, operator: Exists}]
  containers: [{name: shell, image: example.test/shell, stdin: true, tty: false}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 2
  minReadySeconds: 0
  paused: false
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}, creationTimestamp: null, annotations: {}}
    spec:
      serviceAccountName: app
      hostNetwork: false
      nodeSelector: {}
      imagePullSecrets: []
      securityContext: {runAsNonRoot: true, fsGroup: 0}
      tolerations: [{key: spot, operator: Exists, value: "", effect: NoSchedule}]
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: app}}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, podAffinityTerm: {topologyKey: host, labelSelector: {matchLabels: {app: app}}}}
      initContainers: [{name: migrate, image: example.test/app:1, args: [], resources: null}]
      containers:
      - name: app
        image: example.test/app:1
        ports: [{name: http, containerPort: 8080}]
        env:
        - {name: EMPTY, value: ""}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        envFrom: [{secretRef: {name: app}}]
        resources: {requests: {cpu: 0.25, memory: 1024Mi}, limits: {cpu: 1000m}}
        readinessProbe: {httpGet: {path: /ready, port: http}, initialDelaySeconds: 0}
        livenessProbe: {grpc: {port: 9000}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: []}}
        volumeMounts: [{name: conf, mountPath: /etc/app, readOnly: false, subPath: ""}]
      volumes:
      - {name: conf, configMap: {name: app, defaultMode: 0440}}
      - {name: scratch, emptyDir: {medium: "", sizeLimit: 2048Mi}}
      - name: identity
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  updateStrategy: {type: RollingUpdate}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: example.test/db:1}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10240Mi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostNetwork: true
      containers: [{name: agent, image: example.test/agent:1, ports: [{containerPort: 9100}]}]
      volumes: [{name: logs, hostPath: {path: /var/log}}]
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: set}
spec:
  selector: {matchLabels: {app: set}}
  template: {metadata: {labels: {app: set}}, spec: {containers: [{name: a, image: example.test/a}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: legacy}
spec:
  template: {metadata: {labels: {app: legacy}}, spec: {containers: [{name: a, image: example.test/a}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, containers: [{name: seed, image: example.test/app:1}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "@daily"
  suspend: false
  jobTemplate:
    metadata: {creationTimestamp: null}
    spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: report, image: example.test/app:1}]}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: app}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}
  maxReplicas: 10
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}]
  behavior: {scaleDown: {stabilizationWindowSeconds: 0}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: app}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: app}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec:
  ingressClassName: SITE
  tls: [{hosts: [app.example.test], secretName: tls}]
  rules:
  - host: app.example.test
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {name: http}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: SITE}
spec: {controller: example.test/ingress}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: app}
spec:
  podSelector: {}
  ingress: [{from: [{namespaceSelector: {}}], ports: [{port: 8080}]}, {}]
  egress: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: app}
rules: [{apiGroups: [""], resources: [pods], resourceNames: [], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: app}
roleRef: {kind: Role, name: app}
subjects: [{kind: ServiceAccount, name: app, apiGroup: ""}, {kind: Group, name: SITE}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: SITE, namespace: ignored}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: SITE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: SITE}
subjects: [{kind: ServiceAccount, name: app, namespace: SITE}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: SITE}
value: 1000
globalDefault: false
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: SITE}
handler: sandbox
overhead: {podFixed: {cpu: 0.1}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: SITE}
provisioner: example.test/disks
parameters: {}
allowVolumeExpansion: false
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: SITE.example.test}
spec: {attachRequired: false}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: SITE}
webhooks:
- name: check.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {caBundle: "", service: {name: app, namespace: SITE}}
  rules: [{apiGroups: [SITE.test], apiVersions: [v1], operations: [CREATE], resources: [nothing]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: SITE}
webhooks:
- name: inject.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  namespaceSelector: {}
  clientConfig: {caBundle: Cg==, service: {name: app, namespace: SITE, path: /inject}}
  rules: [{apiGroups: [SITE.test], apiVersions: [v1], operations: [CREATE], resources: [nothing]}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.SITE.test, creationTimestamp: null}
spec:
  group: SITE.test
  scope: Namespaced
  preserveUnknownFields: false
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size, priority: 0}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: []
            properties:
              size: {type: integer, minimum: 0, default: 1, nullable: false}
              ratio: {type: number, maximum: 1.5}
              steps:
                type: array
                items: {type: object, properties: {name: {type: string}, retries: {type: integer, default: 3}}}
status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}
---
apiVersion: SITE.test/v1
kind: Gadget
metadata: {name: gadget}
spec: {ratio: 1.0, steps: [{name: first}]}
