// The shop's API, with a migration before each release, a smoke test, and a resource of the operator's CRD.
function(replicas)
  local version = std.extVar('version');
  local container(name) = {
    name: name,
    image: 'example.com/acme/shop:' + version,
    envFrom: [{ configMapRef: { name: 'settings' } }],
  };
  local hook(name, moments) = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: name, annotations: { 'helm.sh/hook': moments } },
    spec: {
      backoffLimit: 0,
      template: { spec: { restartPolicy: 'Never', containers: [container(name) { args: [name] }] } },
    },
  };
  local service(name) = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: name },
    spec: { selector: { app: 'api' }, ports: [{ port: 80 }] },
  };
  {
    migration: hook('migrate', 'pre-install,pre-upgrade'),
    smokeTest: hook('smoke', 'test'),

    api: {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'api' },
      spec: {
        replicas: replicas,
        selector: { matchLabels: { app: 'api' } },
        template: { metadata: { labels: { app: 'api' } }, spec: { containers: [container('api')] } },
      },
    },
    service: service('api'),
    // Later versions drop this, so it is pruned.
    legacy: if version == '1.4' then service('legacy'),

    backup: {
      apiVersion: 'acme.example.com/v1',
      kind: 'Backup',
      metadata: { name: 'orders' },
      spec: { schedule: '0 3 * * *', bucket: 'orders-' + std.extVar('region') },
    },
  }
