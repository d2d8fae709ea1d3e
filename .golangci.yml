version: "2"

run:
  relative-path-mode: gomod
  build-tags: [alerts, compat, s3, shipping, ui]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, revive, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    revive:
      rules:
        - name: exported
        - name: package-comments
    # Which folder may import which. In lax mode the longest matching prefix decides, and what
    # matches neither list is allowed. chaos and cmd may import every other folder's public API.
    depguard:
      rules:
        regions:
          list-mode: lax
          files: ["${base-path}/regions/**", "!$test"]
          allow:
            - github.com/holdfast/holdfast/internal/
            - github.com/holdfast/holdfast/regions
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: regions may import only internal
        metadata:
          list-mode: lax
          files: ["${base-path}/metadata/**", "!$test"]
          allow:
            - github.com/holdfast/holdfast/internal/
            - github.com/holdfast/holdfast/metadata
            - github.com/holdfast/holdfast/regions
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: metadata may import only regions and internal
        broker:
          list-mode: lax
          files: ["${base-path}/broker/**", "!$test"]
          allow:
            - github.com/holdfast/holdfast/broker
            - github.com/holdfast/holdfast/internal/
            - github.com/holdfast/holdfast/metadata
            - github.com/holdfast/holdfast/regions
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: broker may import only metadata, regions and internal
        mirror:
          list-mode: lax
          files: ["${base-path}/mirror/**", "!$test"]
          allow:
            - github.com/holdfast/holdfast/internal/
            - github.com/holdfast/holdfast/metadata
            - github.com/holdfast/holdfast/mirror
            - github.com/holdfast/holdfast/regions
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: mirror may import only metadata, regions and internal
        failover:
          list-mode: lax
          files: ["${base-path}/failover/**", "!$test"]
          allow:
            - github.com/holdfast/holdfast/failover
            - github.com/holdfast/holdfast/internal/
            - github.com/holdfast/holdfast/metadata
            - github.com/holdfast/holdfast/mirror
            - github.com/holdfast/holdfast/regions
            - github.com/holdfast/holdfast/runbooks
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: failover may import only mirror, metadata, regions, runbooks and internal
        runbooks:
          list-mode: lax
          files: ["${base-path}/runbooks/**", "!$test"]
          allow:
            - github.com/holdfast/holdfast/internal/
            - github.com/holdfast/holdfast/runbooks
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: runbooks may import only internal
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test", "!${base-path}/internal/testgroup/**"]
          allow:
            - github.com/holdfast/holdfast/internal/
          deny:
            - pkg: github.com/holdfast/holdfast/
              desc: internal may import only internal
        test-support:
          list-mode: lax
          files: [$all, "!$test", "!${base-path}/internal/pair/testpair/**"]
          deny:
            - pkg: github.com/holdfast/holdfast/internal/testgroup
              desc: only tests may import testgroup
            - pkg: github.com/holdfast/holdfast/internal/testkafka
              desc: only tests may import testkafka
            - pkg: github.com/holdfast/holdfast/internal/objects/storetest
              desc: only tests may import storetest
            - pkg: github.com/holdfast/holdfast/internal/pair/testpair
              desc: only tests may import testpair
  exclusions:
    rules:
      # Durability comes from Sync, whose error is checked, never from Close.
      - linters: [errcheck]
        text: 'Error return value of `.*Close` is not checked'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
