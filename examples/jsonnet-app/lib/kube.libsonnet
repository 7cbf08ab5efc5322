// Building blocks for any app.
{
  object(apiVersion, kind, name):: {
    apiVersion: apiVersion,
    kind: kind,
    metadata: { name: name },
  },

  container(name, image):: {
    local container = self,
    // A map is easier to override than the list that Kubernetes wants.
    environment:: {},

    name: name,
    image: image,
    env: [{ name: it.key, value: std.toString(it.value) } for it in std.objectKeysValues(container.environment)],
    resources: { requests: { cpu: '50m', memory: '64Mi' }, limits: { memory: '128Mi' } },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  },

  deployment(name):: $.object('apps/v1', 'Deployment', name) {
    local labels = { 'app.kubernetes.io/name': name },
    metadata+: { labels: labels },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels: labels }, spec: {} },
    },
  },

  serviceFor(deployment):: $.object('v1', 'Service', deployment.metadata.name) {
    spec: {
      selector: deployment.spec.selector.matchLabels,
      ports: [
        { name: port.name, port: port.containerPort, targetPort: port.name }
        for container in deployment.spec.template.spec.containers
        for port in std.get(container, 'ports', [])
      ],
    },
  },
}
