local kube = import 'kube.libsonnet';

function(version='1.27.3') (import 'shop.libsonnet') {
  config+: { namespace: 'shop', host: 'shop.example.com', version: version, replicas: 3 },

  web+: {
    budget: kube.object('policy/v1', 'PodDisruptionBudget', 'web') + $.inNamespace {
      spec: { maxUnavailable: 1, selector: $.web.deployment.spec.selector },
    },
  },
}
