# The .deb and the .rpm. dist.sh sets the variables.
name: trestle
version: ${VERSION}
arch: ${ARCH}
section: net
priority: optional
maintainer: The Trestle authors
homepage: https://github.com/trestle-mq/trestle
license: Apache-2.0
description: |-
  Message gateway for MQTT, STOMP and JMS
  MQTT devices, STOMP services and JMS programs meet on the same topics, queues
  and virtual topics, and every confirmation waits for the disk.

contents:
  - src: ${BINARY}
    dst: /usr/bin/trestle
    expand: true
    file_info: { mode: 0755 }
  - src: packaging/trestle.service
    dst: /usr/lib/systemd/system/trestle.service
    file_info: { mode: 0644 }
  - dst: /etc/trestle
    type: dir
    file_info: { mode: 0750, group: trestle }
  - src: packaging/trestle.toml
    dst: /etc/trestle/trestle.toml
    type: config|noreplace
    file_info: { mode: 0640, group: trestle }
  # A package manager leaves a folder that is not empty, so the data outlives the package.
  - dst: /var/lib/trestle
    type: dir
    file_info: { mode: 0700, owner: trestle, group: trestle }
  - dst: /usr/share/doc/trestle
    type: dir
    file_info: { mode: 0755 }
  - src: LICENSE
    dst: /usr/share/doc/trestle/copyright
    file_info: { mode: 0644 }
  - src: dist/THIRD-PARTY-LICENSES
    dst: /usr/share/doc/trestle/THIRD-PARTY-LICENSES
    file_info: { mode: 0644 }

scripts:
  preinstall: packaging/scripts/preinstall.sh
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh

# These have useradd.
deb:
  predepends: [passwd]
overrides:
  rpm:
    depends: [/usr/sbin/useradd]
rpm:
  buildhost: localhost
