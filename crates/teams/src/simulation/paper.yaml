# The components and the numbers of releases follow Table I of the paper. It gives no times, so
# these were fitted until its own strategies cost what its Table II says.
period: 540d
components:
  ubuntu: {external: true, build: 5m, releases: 2}
  bzip2: {needs: ubuntu, build: 30s, test: 6s, releases: 5}
  zlib: {needs: ubuntu, build: 30s, test: 6s, releases: 2}
  tcl: {needs: ubuntu, build: 3m, test: 5m, releases: 5}
  openssl: {needs: zlib, build: 6m, test: 2m, releases: 17}
  sqlite: {needs: tcl, build: 3m, test: 7m, releases: 14}
  berkeleydb: {needs: tcl, build: 5m, test: 28m, releases: 3}
  python: {needs: [bzip2, zlib, openssl, sqlite, berkeleydb], build: 10m, test: 76m, releases: 4}
  libxml2: {needs: [zlib, python], build: 3m, test: 3m, releases: 9}
  ns3: {needs: [python, libxml2, sqlite], build: 26m, test: 9m, releases: 1}
  xbmc: {needs: [python, libxml2, openssl, sqlite], build: 26m, test: 3m, releases: 1}
  subversion: {needs: [python, sqlite, berkeleydb, openssl, zlib], build: 8m, test: 8m, releases: 24}
