Log in
