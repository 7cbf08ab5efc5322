local kubecfg = import 'kubecfg.libsonnet';

local namespace = 'carts';
local chart = kubecfg.parseHelmChart(importbin 'cache-0.1.0.tgz', 'carts', namespace, {
  replicas: 2,
  memoryMegabytes: 256,
});
local labelled = kubecfg.deepMap(function(object) object { metadata+: { labels+: { team: 'storefront' } } }, chart);

{
  namespace: { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },

  // Filed by kind and name, an object is easy to change.
  cache: kubecfg.fold(kubecfg.layouts.gvkName, labelled, {}) {
    'apps/v1.Deployment'+: {
      'carts-cache'+: { spec+: { template+: { spec+: { automountServiceAccountToken: false } } } },
    },
  },
}
