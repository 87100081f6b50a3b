# Installs one version of one of the bank's services, as a program in the prefix.
# Every version is part of the soapstone executable, so there is nothing to compile.
set -e
program=$SOAPSTONE_PREFIX/bin/$SOAPSTONE_COMPONENT
mkdir -p "$SOAPSTONE_PREFIX/bin"
printf '#!/bin/sh\nexec "$SOAPSTONE" demo --serve --release %s=%s "$@"\n' \
  "$SOAPSTONE_COMPONENT" "$SOAPSTONE_VERSION" > "$program"
chmod +x "$program"
