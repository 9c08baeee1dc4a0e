//! Empty. It lets the Python package depend on this one, and so share its build.
