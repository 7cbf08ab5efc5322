// The whole app. An environment overrides `config`, and may add objects.
local kube = import 'kube.libsonnet';
local kubecfg = import 'kubecfg.libsonnet';

{
  config:: {
    namespace: error 'set config.namespace',
    host: error 'set config.host',
    version: '1.27.3',
    replicas: 1,
    settings: { currency: 'EUR', checkout: { enabled: true, timeoutSeconds: 30 } },
  },

  inNamespace:: { metadata+: { namespace: $.config.namespace } },

  namespace: kube.object('v1', 'Namespace', $.config.namespace),

  web: {
    local web = self,

    account: kube.object('v1', 'ServiceAccount', 'web') + $.inNamespace,

    files: kube.object('v1', 'ConfigMap', 'web') + $.inNamespace {
      data: {
        'default.conf': importstr '../files/nginx.conf',
        'settings.yaml': kubecfg.manifestYaml($.config.settings),
      },
    },

    deployment: kube.deployment('web') + $.inNamespace {
      spec+: {
        replicas: $.config.replicas,
        template+: {
          metadata+: { annotations: { 'checksum/files': std.md5(std.toString(web.files.data)) } },
          spec+: {
            serviceAccountName: web.account.metadata.name,
            volumes: [{ name: 'files', configMap: { name: web.files.metadata.name } }],
            containers: [
              kube.container('nginx', kubecfg.resolveImage('nginxinc/nginx-unprivileged:' + $.config.version)) {
                environment+: { SHOP_HOST: $.config.host },
                ports: [{ name: 'http', containerPort: 8080 }],
                readinessProbe: { httpGet: { path: '/healthz', port: 'http' } },
                volumeMounts: [{ name: 'files', mountPath: path } for path in ['/etc/nginx/conf.d', '/etc/shop']],
              },
            ],
          },
        },
      },
    },

    service: kube.serviceFor(web.deployment) + $.inNamespace,

    ingress: kube.object('networking.k8s.io/v1', 'Ingress', 'web') + $.inNamespace {
      local backend = { service: { name: web.service.metadata.name, port: { name: 'http' } } },
      local paths = [{ path: '/', pathType: 'Prefix', backend: backend }],
      spec: { rules: [{ host: $.config.host, http: { paths: paths } }] },
    },
  },

  report: kube.object('batch/v1', 'CronJob', 'report') + $.inNamespace {
    local url = 'http://%s:8080/settings.yaml' % $.web.service.metadata.name,
    local container = kube.container('report', 'busybox:1.37') { command: ['wget', '-O-', url] },
    spec: {
      schedule: '30 2 * * *',
      jobTemplate: { spec: { template: { spec: { restartPolicy: 'OnFailure', containers: [container] } } } },
    },
  },
}
