# A failover pair behind HAProxy. See docs/kubernetes.md.
resources: [gateway.yaml, proxy.yaml]
images:
  - {name: trestle, newName: registry.example.com/trestle, newTag: your-version}
configMapGenerator:
  - name: trestle
    files: [trestle.toml]
    # The name stays, so a change reaches the running gateway, which reloads it.
    options: {disableNameSuffixHash: true}
  - name: trestle-proxy
    files: [haproxy.cfg]
