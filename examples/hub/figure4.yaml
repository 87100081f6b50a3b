# Figures 1 and 4 of the paper. `soapstone hub simulate` finds 21 regression configurations for A.
components:
  A: {needs: [D, {oneOf: [B, C]}]}
  B: {needs: E}
  C: {needs: E}
  D: {needs: F}
  E: {needs: G}
  F: {needs: G}
  G: {}
updates: [B 2, C 2, D 2, E 2, F 2, F 3, B 3, D 3, E 3, F 4, E 4, F 5]
