Log in at {{host}}/api/auth/magic-link/{{token}}
