version: 1
tokens:
- {name: wall, role: read-only, sha256: e296da8548d38b0ff8ef5c0ce1fb78e90a38461d65f9d443b8a7e2bad4e47af8}
- {name: noc, role: operator, sha256: f0509e1870730576b5af43b538d1f974c2ddf2f15bf98334a0797516b52bf234}
