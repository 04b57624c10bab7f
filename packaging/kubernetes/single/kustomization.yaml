# One gateway with a data folder. See docs/kubernetes.md.
resources: [gateway.yaml]
images:
  - {name: trestle, newName: registry.example.com/trestle, newTag: your-version}
configMapGenerator:
  - name: trestle
    files: [trestle.toml]
    # The name stays, so a change reaches the running gateway, which reloads it.
    options: {disableNameSuffixHash: true}
