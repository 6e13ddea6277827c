"""Words that cmd.exe or PowerShell would act on, and that both must pass on as they are."""

WORDS = [
    "numpy<2",
    "a>=1,<2",
    "jax[cuda12]",
    "cuda*",
    "a & echo b",
    "a|b^c",
    "@home",
    "it's",
    "#1",
    "a;b",
    "-a.b",
    r"C:\envs\a",
    r"C:\Program Files (x86)\a",
    r"C:\$Recycle\a b",
    r"\\server\c$\envs",
    r"C:\%PATH%\a",
    "https://example.org/a%20b%C3%A9",
    'app; python_version < "3.9"',
]
