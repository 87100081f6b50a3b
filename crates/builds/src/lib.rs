//! Carries out a matrix's plan on workers, with caches of finished prefixes.
