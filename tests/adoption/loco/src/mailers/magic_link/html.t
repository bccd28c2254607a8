<a href="{{host}}/api/auth/magic-link/{{token}}">Log in</a>
