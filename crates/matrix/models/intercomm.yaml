# InterComm, with the versions of Table 2 and the first four constraints of section 4.2 in Yoon,
# Sussman, Memon and Porter, "Prioritizing Component Compatibility Tests via User Preferences".
# The needs are a reconstruction, which gives the paper's 639 instances. They may differ from its
# Figure 4.
x-choices:
  - &c {oneOf: [gcr, pc]}
  - &cxx {oneOf: [gxx, pxx]}
  - &fortran {oneOf: [gf, gf77, pf]}
  - &mpi {oneOf: [lam, mch]}
components:
  ic:   {versions: [1.1, 1.5, 1.6], needs: [ap, pvm, *mpi, *c, *cxx, *fortran]}
  ap:   {versions: [0.7.9], needs: [*mpi, *c, *cxx, *fortran]}
  pvm:  {versions: [3.2.6, 3.3.11, 3.4.5], needs: [*c]}
  lam:  {versions: [6.5.9, 7.0.6, 7.1.3], needs: [*c, *cxx, *fortran]}
  mch:  {versions: [1.2.7], needs: [*c, *cxx, *fortran]}
  gf:   {versions: [4.0.3, 4.1.1], needs: [gcr, gmp, mpfr]}
  gf77: {versions: [3.3.6, 3.4.6], needs: [gcr]}
  pf:   {versions: [6.2], needs: [fc]}
  gxx:  {versions: [3.3.6, 3.4.6, 4.0.3, 4.1.1], needs: [gcr], attributes: {vendor: gnu}}
  pxx:  {versions: [6.2], needs: [fc], attributes: {vendor: pgi}}
  mpfr: {versions: [2.2.0, 2.3.2], needs: [gmp, *c]}
  gmp:  {versions: [4.2.1, 4.2.4], needs: [*c]}
  gcr:  {versions: [3.3.6, 3.4.6, 4.0.3, 4.1.1], needs: [fc], attributes: {vendor: gnu}}
  pc:   {versions: [6.2], needs: [fc], attributes: {vendor: pgi}}
  fc:   {versions: [4.0]}
constraints:
  - same(gcr, gxx, gf, gf77)
  - atMostOne(lam, mch)
  - atMostOne(gxx, pxx)
  # The C and C++ compilers that build a component have one vendor.
  - same(ic.uses.vendor) and same(ap.uses.vendor) and same(lam.uses.vendor) and same(mch.uses.vendor)
