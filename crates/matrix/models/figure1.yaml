# Figure 1 and Table 1 of Yoon, Sussman, Memon and Porter, "Prioritizing Component Compatibility
# Tests via User Preferences". It has 60 instances.
components:
  A: {versions: [1], needs: [{oneOf: [B, C]}, D]}
  B: {versions: [1, 2, 3], needs: [E]}
  C: {versions: [1, 2], needs: [E]}
  D: {versions: [1, 2, 3], needs: [F]}
  E: {versions: [1, 2, 3, 4], needs: [G]}
  F: {versions: [1, 2, 3, 4, 5], needs: [G]}
  G: {versions: [1]}
