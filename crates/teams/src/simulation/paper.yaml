# The components and the numbers of releases follow Table I of the paper. It gives no times. Those
# of the builds are estimates, and those of the suites were fitted until the paper's own strategies
# cost what its Table II says.
period: 540d
components:
  ubuntu: {external: true, build: 150s, releases: 2}
  bzip2: {needs: ubuntu, build: 15s, test: 6s, releases: 5}
  zlib: {needs: ubuntu, build: 15s, test: 6s, releases: 2}
  tcl: {needs: ubuntu, build: 90s, test: 5m, releases: 5}
  openssl: {needs: zlib, build: 3m, test: 150s, releases: 17}
  sqlite: {needs: tcl, build: 90s, test: 8m, releases: 14}
  berkeleydb: {needs: tcl, build: 150s, test: 30m, releases: 3}
  python: {needs: [bzip2, zlib, openssl, sqlite, berkeleydb], build: 5m, test: 95m, releases: 4}
  libxml2: {needs: [zlib, python], build: 90s, test: 3m, releases: 9}
  ns3: {needs: [python, libxml2, sqlite], build: 15m, test: 18m, releases: 1}
  xbmc: {needs: [python, libxml2, openssl, sqlite], build: 15m, test: 3m, releases: 1}
  subversion: {needs: [python, sqlite, berkeleydb, openssl, zlib], build: 5m, test: 11m, releases: 24}
