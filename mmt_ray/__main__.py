from mmt_ray.cli import main

main()
