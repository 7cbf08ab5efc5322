# What goes where. `deploy envs` prints what this resolves to.
version: 1
name: $PROJECT

# A release is a set of objects that is updated, pruned and rolled back together.
releases:
  hello:
    namespace: $NAMESPACE
    paths: [hello]

# An environment puts the releases on one or more clusters.
environments:
  dev:
    clusters:
      # With both, a context of this name that leads to another server is refused. Either is enough.
      - $CLUSTER
    # options: {wait: true, rollbackOnFailure: true}
