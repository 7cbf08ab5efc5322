// A small app with a Namespace, a CRD and a resource of that CRD. They are listed in no useful order, on purpose.
function(release='1')
  local first = release == '1';
  local meta(name) = { name: name, namespace: 'shop' };
  {
    backup: {
      apiVersion: 'demo.example.com/v1',
      kind: 'Backup',
      metadata: meta('orders'),
      spec: { schedule: if first then '0 3 * * *' else '0 */6 * * *' },
    },

    api: {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: meta('api'),
      spec: {
        replicas: 3,
        minReadySeconds: 1,
        selector: { matchLabels: { app: 'api' } },
        template: {
          metadata: { labels: { app: 'api' } },
          spec: {
            containers: [{
              name: 'api',
              image: 'example.com/shop/api:' + (if first then '1.4' else '1.5'),
              envFrom: [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'database' } }],
            }],
          },
        },
      },
    },

    settings: { apiVersion: 'v1', kind: 'ConfigMap', metadata: meta('settings'), data: { LOG_LEVEL: 'info' } },

    database: {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: meta('database'),
      stringData: { PASSWORD: 'example-password-' + release },
    },

    // The second release drops this, so it is collected.
    legacy: if first then {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: meta('legacy'),
      spec: { selector: { app: 'api' }, ports: [{ port: 80 }] },
    },

    namespace: { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } },

    crd: {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'backups.demo.example.com' },
      spec: {
        group: 'demo.example.com',
        scope: 'Namespaced',
        names: { kind: 'Backup', plural: 'backups' },
        versions: [{
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: {
            type: 'object',
            properties: { spec: { type: 'object', properties: { schedule: { type: 'string' } } } },
          } },
        }],
      },
    },
  }
