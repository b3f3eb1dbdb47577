from ernie_pt.cli.main import main

if __name__ == "__main__":
    main()
